import asyncio
import json

from moorage.hub.http.callers import Callers
from moorage.hub.scheduling.placement_service import RefusedError


class Reviewer:
    """A hub that knows the tokens that start with "good"."""

    async def create(self, resource, body):
        token = body["spec"]["token"]
        return json.dumps({"status": {"authenticated": token.startswith("good"), "user": {"username": token}}}).encode()


def test_each_caller_has_its_own_rate_and_unknown_tokens_lock_nobody_out(monkeypatch):
    async def story():
        now = 0
        with monkeypatch.context() as patch:
            patch.setattr(asyncio.get_running_loop(), "time", lambda: now)
            callers = Callers(Reviewer())

        async def status(token):
            try:
                await callers.identify(f"Bearer {token}")
            except RefusedError as error:
                return error.status
            return 200

        assert [await status("good") for _ in range(501)] == [200] * 500 + [429]
        assert await status("good too") == 200
        now = 1
        assert await status("good") == 200
        now = 31
        assert [await status(f"bad {number}") for number in range(51)] == [401] * 50 + [429]
        assert await status("good") == 200

    asyncio.run(story())
