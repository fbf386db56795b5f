"""Between the columns of a table and a row-major matrix."""
