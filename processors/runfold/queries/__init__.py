"""Reading views: each query, declared once, and the store that answers them."""
