"""Terms: bases placed on columns of data, each with its penalties and constraints."""
