from .._workers.threads import cancel_others

__all__ = ["cancel_others"]
