"""Drafts models for input that is a graph already: node and edge files, Data Importer models, and exports."""
