"""Lowerings in plain JAX, for any device and geometry. All back ends are built from them."""
