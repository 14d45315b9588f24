import os
import subprocess
import sys

import pytest

from tests.corpus import described_registry, load_metatool

embeddings = pytest.importorskip("toolkit.integrations.embeddings", exc_type=ImportError)


@pytest.fixture(scope="module")
def embed():
    try:
        return embeddings.local()
    except OSError as error:
        pytest.skip(f"{embeddings.DEFAULT_MODEL} cannot be had from the Hugging Face hub: {error}")


def test_the_right_tool_is_in_the_top_five(embed):
    descriptions, cases = load_metatool()
    registry = described_registry(descriptions)

    def share(**options):
        return sum(registry[name] in registry.search(text, **options) for text, name in cases) / len(cases)

    assert share(embed=embed) >= 0.78
    assert share() >= 0.64


@pytest.mark.parametrize("more", ["", "\ud800", "\0", " dollars" * 9000], ids=len)
def test_any_text_is_a_query(embed, more):
    registry = described_registry({"weather": "Gives the forecast.", "convert": "Changes currency."})
    assert registry.search("dollars to euros" + more, 1, embed=embed)[0].name == "convert"


def test_a_model_is_loaded_once(embed):
    assert embeddings.local() is embed


def test_a_folder(embed, tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "tokenizer_config.json", "onnx/model_quantized.onnx"):
        source = hf_hub_download(embeddings.DEFAULT_MODEL, name, local_files_only=True)
        (tmp_path / os.path.basename(name)).symlink_to(source)
    assert embeddings.local(model=str(tmp_path))(["a text"])[0] == pytest.approx(embed(["a text"])[0])


def test_a_folder_without_a_model(tmp_path):
    for folder in (tmp_path, str(tmp_path / "missing")):
        with pytest.raises(FileNotFoundError, match="has no ONNX model"):
            embeddings.local(folder)


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    return done.stdout.decode() + done.stderr.decode()


def test_a_downloaded_model_needs_no_network(embed):
    code = """
import socket
from toolkit.integrations.embeddings import local
socket.getaddrinfo = socket.socket.connect = lambda *args, **options: exit("used the network")
print(len(local()(["a text"])[0]))
"""
    assert run_python(code).splitlines()[0] == "384"


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['fastembed'] = None; import toolkit.integrations.embeddings"
    assert "toolkit-llm[embeddings]" in run_python(code)
