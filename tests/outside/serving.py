"""Run an aiohttp app beside a synchronous test, and what the chat services' stand-ins have in common."""

import asyncio
import contextlib
import functools
import threading
import time

from aiohttp import web

PEOPLE = ("olga", "ana", "eve")
BOTS = ("otherbot", "sagent")


@contextlib.contextmanager
def serving(app):
    """Serve `app` on a free loopback port from a background thread. Yields its origin and the thread's loop."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(start(), loop).result(10), loop
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def for_tests(method):
    """Make a coroutine method an ordinary one that runs in the server's thread, so the state needs no locks."""

    @functools.wraps(method)
    def call(self, *args, **kwargs):
        return asyncio.run_coroutine_threadsafe(method(self, *args, **kwargs), self._loop).result(10)

    return call


class Socket(web.WebSocketResponse):
    is_deaf = False

    async def tell(self, payload):
        with contextlib.suppress(ConnectionError):  # The client may leave at any moment.
            await self.write_payload(payload)

    async def write_payload(self, payload):
        await self.send_json(payload)


class Chat:
    """A chat service's records and faults. A subclass adds its routes to `_app` and sets `PATH`."""

    def __init__(self):
        self.posts, self.reactions, self.pings, self.violations = [], [], [], []
        self.connections, self.may_edit = 0, True
        self._app = web.Application()
        self._sockets = []
        self._next_limit, self._limited_until, self._loses_answer = None, 0, False

    def __enter__(self):
        self._server = serving(self._app)
        self._origin, self._loop = self._server.__enter__()
        self._socket_url = self._origin.replace("http", "ws", 1) + "/socket"
        self.url = self._origin + self.PATH
        return self

    def __exit__(self, *error):
        try:
            self.hang_up()
        finally:
            self._server.__exit__(*error)

    @property
    def mention(self):
        return f"<@{self.bot}>"

    @property
    def is_connected(self):
        """Whether something said now would be delivered live."""
        return bool(self._listeners())

    def limit_next(self, seconds):
        """Answer the next post with 429, and hold it against any post that comes before the wait is over."""
        self._next_limit = seconds

    def lose_next_answer(self):
        """Store the next post, then drop its connection without a response."""
        self._loses_answer = True

    @for_tests
    async def go_deaf(self):
        """Leave the open sockets open but silent, as after a laptop's sleep. Later ones are healthy."""
        for socket in self._sockets:
            socket.is_deaf = True

    @for_tests
    async def hang_up(self):
        """Close the open sockets."""
        sockets, self._sockets = self._sockets, []
        for socket in sockets:
            with contextlib.suppress(TimeoutError):  # A frozen client never answers the close frame.
                await asyncio.wait_for(socket.close(code=1001), 1)

    def _listeners(self):
        return [socket for socket in self._sockets if not socket.is_deaf and not socket.closed]

    @contextlib.asynccontextmanager
    async def _opened(self, socket, request):
        await socket.prepare(request)
        self._sockets.append(socket)
        self.connections += 1
        try:
            yield socket
        finally:
            self._sockets = [other for other in self._sockets if other is not socket]

    def _revise(self, id, text):
        next(post for post in self.posts if post.id == id).text = text
        return text

    def _seconds_to_wait(self):
        """How long the post that has just come must wait; 0 lets it through."""
        if (left := self._limited_until - time.monotonic()) > 0.01:  # Timers may fire a little early.
            self.violations.append(f"posted {left:.2f} s before the rate limit ended")
            return left
        seconds, self._next_limit = self._next_limit or 0, None
        self._limited_until = time.monotonic() + seconds
        return seconds

    def _maybe_lose_answer(self, request):
        if self._loses_answer and request.transport:
            self._loses_answer = False
            request.transport.close()
