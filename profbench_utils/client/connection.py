"""The line to an endpoint. Its key goes out in one header, and is taken out of whatever comes back."""

import json
from typing import Any

import httpx2
import openai

from profbench_utils.client.endpoints import KNOWLEDGE, Endpoint
from profbench_utils.client.replies import Failure, Reply, read_reply

UNREACHABLE = "The connection failed"


class Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, Any]:
        """The SDK adds headers from OPENAI_* variables, which are for OpenAI alone to see."""
        if str(self.base_url).rstrip("/") == KNOWLEDGE["endpoints"]["openai"]["url"]:
            return super().default_headers
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}


class Connection:
    def __init__(self, endpoint: Endpoint, most_in_flight: int) -> None:
        self.endpoint, self.key = endpoint, endpoint.key()
        limits = httpx2.Limits(max_connections=most_in_flight, keepalive_expiry=4)
        self.client = Client(
            api_key=self.key or "none",  # given no key, the SDK would send OPENAI_API_KEY
            base_url=endpoint.url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=30),
            http_client=openai.DefaultAioHttpClient(limits=limits, follow_redirects=False),
        )

    async def post(self, path: str, request: dict[str, Any]) -> tuple[str, Reply]:
        """The body that came back, and what it says."""
        url, content = f"{self.endpoint.url}{path}", json.dumps(request).encode()
        try:
            response = await self.client.post(url, content=content, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            return "", Reply(failure=Failure(self.scrub(f"{UNREACHABLE}: {error.__cause__ or error}")))
        body = self.scrub(response.content.decode(errors="replace"), shortest=8 if response.is_success else 4)
        return body, read_reply(body, response.status_code, response.headers)

    def scrub(self, text: str, shortest: int = 4) -> str:
        """Some endpoints echo the key. A very short one is a placeholder, and could be part of any word."""
        if not self.key or len(self.key) < shortest:
            return text
        return text.replace(self.key, "[key]").replace(self.key.replace("/", "\\/"), "[key]")

    def explain(self, failure: Failure) -> str:
        if failure.status in (401, 403):
            hint = f"Check {self.endpoint.key_env}." if self.key else "No key was sent; name one with --api-key-env."
        elif failure.status == 404:
            hint = "Check the model's name, and whether the address should end in /v1."
        else:
            hint = f"It asks for a wait of {failure.wait:.0f} s." if failure.wait else ""
        return f"{self.endpoint.url} answered {failure} {hint}".strip()
