"""Cross-products and factorisations."""
