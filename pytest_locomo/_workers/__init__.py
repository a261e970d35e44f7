"""The processes that hold a backend, and the calls to and from them."""
