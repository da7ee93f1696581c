"""What the throwaway servers share."""


class Server:
    """A subclass has `start`, which returns the server, `stop` and `close`."""

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
