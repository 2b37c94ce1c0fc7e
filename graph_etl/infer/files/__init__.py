"""A model from what whole files hold."""
