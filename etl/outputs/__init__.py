"""Result tables, and what applies to any of them."""
