from tests.engine.conftest import app, start, start_both

__all__ = ["app", "start", "start_both"]
