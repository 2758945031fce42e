import os
import socket
import subprocess
import sys

from support.models import write_pooling_model
from support.processes import run_command
from visword import RuntimeConfig
from visword.solr.server import LocalSolr


def test_each_failure_is_one_clear_line(shared_collection, scene_directory, tmp_path):
    url = LocalSolr(RuntimeConfig()).get_running_state().url
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead_url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        empty = {"VISWORD_CACHE": str(tmp_path / "cache")}
        cases = [
            (["ingest", tmp_path / "nowhere"], {}, "nowhere: no such file or directory"),
            (["ingest", scene_directory, "--recipe", "salent"], {}, 'no recipe "salent"; there are: deep, salient'),
            (["info", "-c", "scens"], {}, 'no collection "scens"; there are: '),
            (["list", "--solr", dead_url], {}, "does not answer"),
            (["--solr", dead_url, "info"], {}, "does not answer"),
            (["search", scene_directory, "--device", "tpu"], {}, 'invalid device "tpu"'),
            (["list", "--solr", url.replace("//", "//visword:hunter2@")], {}, "refuses the login"),
            (
                ["list"],
                empty | {"VISWORD_HOME": str(tmp_path), "VISWORD_CONDA_CHANNEL": dead_url},
                "could not install Solr",
            ),
            (
                ["ingest", scene_directory, "-c", "new"],
                empty | {"HF_ENDPOINT": dead_url},
                "--model FOLDER (or VISWORD_MODEL), or use --recipe salient",
            ),
        ]
        for arguments, environment, message in cases:
            result = run_command(*arguments, env=os.environ | environment)
            assert result.returncode == 1, result.stderr
            assert result.stdout == "", result.stderr
            assert message in result.stderr.splitlines()[-1], result.stderr
            assert "Traceback" not in result.stderr
            assert "hunter2" not in result.stderr


def test_help_imports_no_heavy_library():
    libraries = {"numpy", "numba", "cv2", "sklearn", "pydantic", "urllib3"}
    script = f"import sys, visword_app.cli; print(*sorted({libraries} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip() == ""
    )


def test_the_model_option_reaches_the_workers_without_changing_the_environment(
    collection_factory, run_cli, scene_directory, tmp_path
):
    (tmp_path / "moved.toml").write_text('[[channels]]\nextractor = "onnx"\noptions = { path = "missing.onnx" }')
    write_pooling_model(tmp_path / "model.onnx")
    options = ["--recipe", tmp_path / "moved.toml", "--model", tmp_path / "model.onnx"]
    (report,) = run_cli("ingest", scene_directory / "moss", "-c", collection_factory().name, *options, "--json").lines
    assert report["added"] == 40
    assert "VISWORD_MODEL" not in os.environ
