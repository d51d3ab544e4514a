"""A sandbox of the OpenAI Agents SDK. For a hosted one, change the client and its options."""

import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from keeper import Sandbox, main


@asynccontextmanager
async def opened(image: str) -> AsyncIterator[Sandbox]:
    # Only the keeper pays for these imports.
    import docker  # type: ignore[import-untyped]
    from agents.sandbox.sandboxes import docker as sandboxes  # type: ignore[import-not-found, unused-ignore]

    client = sandboxes.DockerSandboxClient(docker.from_env())
    session = await client.create(options=sandboxes.DockerSandboxClientOptions(image, network_mode="none"))

    async def run(script: str) -> tuple[int, str]:
        done = await session.exec("sh", "-c", script, shell=False)
        return done.exit_code, (done.stdout + done.stderr).decode(errors="replace")

    try:
        await session.start()
        yield Sandbox(run, lambda path, contents: session.write(Path(path), io.BytesIO(contents)))
    finally:
        await client.delete(session)


main(opened)
