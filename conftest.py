# To benchmark your own system from this checkout, override the locomo_backend fixture here.
pytest_plugins = ["pytester"]
