"""One of inspect_ai's sandboxes. The settings are a task's `sandbox=(TYPE, CONFIG)`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from keeper import Sandbox, main


@asynccontextmanager
async def opened(kind: str, config: str | None = None) -> AsyncIterator[Sandbox]:
    # Only the keeper pays for this import.
    from inspect_ai.util._sandbox.registry import registry_find_sandboxenv  # type: ignore[import-not-found, unused-ignore]

    provider = registry_find_sandboxenv(kind)
    await provider.task_init("sandproof", config)
    environments = await provider.sample_init("sandproof", config, {})
    default = next(iter(environments.values()))

    async def run(script: str) -> tuple[int, str]:
        done = await default.exec(["sh", "-c", script])
        return done.returncode, done.stdout + done.stderr

    try:
        yield Sandbox(run, default.write_file)
    finally:
        await provider.sample_cleanup("sandproof", config, environments, False)
        await provider.task_cleanup("sandproof", config, True)


main(opened)
