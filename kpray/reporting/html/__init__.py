"""A sweep's report: one HTML file that needs no script and no network.

`page` renders the Jinja templates in templates/, and the other modules compute the data of its sections. The templates
read attributes by name, which mypy does not check; `StrictUndefined` turns a stale name into an error.
"""
