"""Where views are kept, upgraded and expired."""
