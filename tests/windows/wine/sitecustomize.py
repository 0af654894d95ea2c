"""Makes up for two gaps in Wine 8, so that Python sees what it could see on Windows."""

import _socket
import os


def refuse(source, destination, *arguments, **options):
    raise OSError(0, "A required privilege is not held by the client", os.fspath(destination), 1314)


# Wine says that it has made a symbolic link, and makes none. Windows refuses one to an ordinary user.
os.symlink = refuse
# Wine refuses these options, which Anthropic's SDK sets wherever Python has them. On an early Windows 10 it has none.
del _socket.TCP_KEEPIDLE, _socket.TCP_KEEPINTVL, _socket.TCP_KEEPCNT
