"""The answers that Runfold gives, each declared once. They only read."""
