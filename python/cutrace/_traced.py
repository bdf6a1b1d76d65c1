"""Whether cutrace's library is in this process. It is preloaded, so that never changes."""


def _has_library() -> bool:
    # The environment would not tell, since cutrace hides its variables from a child that was started without them.
    try:
        with open("/proc/self/maps", "rb") as maps:
            return b"/libcutrace.so" in maps.read()
    except OSError:
        return False


IS_TRACED = _has_library()
