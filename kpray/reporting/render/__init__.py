"""The output formats of a `Table`. Text formats share `formatted_table`, and figures share `chart`."""
