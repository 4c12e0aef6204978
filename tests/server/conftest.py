import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from limner.captioner import load_several
from limner.environment import Engine
from limner.server.app import build_app
from limner.server.settings import ServerSettings


@pytest.fixture(scope="session")
def captioners(image_model, video_model):
    return load_several([image_model, video_model], Engine())


@pytest.fixture
def start_server(captioners):
    """Starts uvicorn on loopback, in a thread so that a test can hold the model up. Gives a client."""
    with ExitStack() as running:

        def start(captioners=captioners, **settings):
            listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(
                uvicorn.Config(build_app(captioners, ServerSettings(**settings)), log_config=None)
            )
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread.start()
            running.callback(thread.join, 60)
            running.callback(setattr, server, "should_exit", True)
            return running.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))

        yield start


@pytest.fixture
def client(start_server):
    return start_server()


@pytest.fixture
def red(images):
    return images[0] / "train/red.png"


@pytest.fixture
def clip(clips):
    return clips[0] / "train/red.mp4"
