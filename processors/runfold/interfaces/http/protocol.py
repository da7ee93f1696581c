"""uvicorn's fast HTTP parser, with the two things that it lacks."""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 1 << 20
"""More than one read from a socket, since whole reads are counted."""


class HttpProtocol(HttpToolsProtocol):
    """Keeps the body of a request that offers another protocol, and limits the size of headers.

    Java's own HTTP client and `curl --http2` offer HTTP/2 with every request. httptools stops at the end of such a
    request's headers, so they are given to it again without the offer.
    """

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserError:
                self.send_400_response("This is not a valid HTTP request.")
                return
            except httptools.HttpParserUpgrade as offer:
                if self.scope["method"] == "CONNECT":
                    self.send_400_response("This server is not a proxy.")
                    return
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if self.parser.should_upgrade():
            self.scope["method"] = self.parser.get_method().decode()
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _head_without_offer(self) -> bytes:
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"", b""])
