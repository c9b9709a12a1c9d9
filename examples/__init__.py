"""Programs that use jaxpool. Run one as `python -m examples.NAME`."""
