"""Carries out, in place, the changes that a model has over the applied one."""
