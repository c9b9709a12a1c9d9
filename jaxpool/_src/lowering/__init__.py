"""What lies between an operation and a back end's rule for it."""
