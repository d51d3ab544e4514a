"""A Docker deployment of SWE-ReX. The settings are its image, and then its docker_args."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from keeper import Sandbox, main


@asynccontextmanager
async def opened(image: str, *docker_args: str) -> AsyncIterator[Sandbox]:
    # Only the keeper pays for these imports.
    from swerex.deployment.docker import DockerDeployment  # type: ignore[import-not-found, unused-ignore]
    from swerex.runtime.abstract import Command, WriteFileRequest  # type: ignore[import-not-found, unused-ignore]

    deployment = DockerDeployment(image=image, docker_args=list(docker_args))

    async def run(script: str) -> tuple[int, str]:
        done = await deployment.runtime.execute(Command(command=["sh", "-c", script]))
        return done.exit_code, done.stdout + done.stderr

    async def write(path: str, contents: bytes) -> None:
        await deployment.runtime.write_file(WriteFileRequest(path=path, content=contents.decode()))

    try:
        await deployment.start()
        yield Sandbox(run, write)
    finally:
        await deployment.stop()


main(opened)
