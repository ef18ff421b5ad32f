"""The Jupyter kernel, driven as a notebook drives it."""

import base64
import io
import os
import subprocess
from pathlib import Path

import jupyter_kernel_test
import nbclient
import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from PIL import Image

NOTEBOOKS = sorted((Path(__file__).parent.parent / "examples/notebooks").glob("*.ipynb"))
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory, shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))
        patch.setenv("CUVEE_CACHE_DIR", str(shared_cache))
        subprocess.run(["cuvee", "jupyter", "install"], check=True)
        subprocess.run(["cuvee"], input=b"0", check=True)  # Precompiles the prelude.
        yield


class TestProtocol(jupyter_kernel_test.KernelTests):
    kernel_name = "cuvee"
    language_name = "c++"
    file_extension = ".cu"
    code_hello_world = 'std::cout << "hello, world" << std::endl;'
    code_stderr = 'fprintf(stderr, "oops\\n");'
    completion_samples = ({"text": "cudaMallocMan", "matches": {"cudaMallocManaged"}},)
    complete_code_samples = (
        "1 + 1",
        "int x = 1;",
        "void f() {}",
        "k<<<1, 1>>>()",
        "%help",
        "#define A \\\n\n",
    )
    incomplete_code_samples = ("void f() {", "1 +", "template <class T>", "/* a", "struct A {}")
    invalid_code_samples = ("f(1]", "}")
    code_generate_error = 'throw std::runtime_error("oops");'
    code_execute_result = ({"code": "6 * 7", "result": "42"},)
    code_display_data = (
        {
            "code": '#include <cuvee/display.hpp>\ncuvee::display(cuvee::Table({"a"}));',
            "mime": "text/html",
        },
    )
    code_clear_output = "#include <cuvee/display.hpp>\ncuvee::clear_output();"
    code_inspect_sample = "cudaMemcpy"


class Kernel:
    def __init__(self, device, folder):
        settings = {**os.environ, "CUVEE_DEVICE": device}
        self.manager, self.client = start_new_kernel(kernel_name="cuvee", env=settings, cwd=folder)

    def next_message(self):
        return self.client.get_iopub_msg(timeout=120)

    def collect(self, request):
        """What is published in answer to a request."""
        messages = []
        while not messages or messages[-1]["content"].get("execution_state") != "idle":
            message = self.next_message()
            if (message["parent_header"] or {}).get("msg_id") == request:
                messages.append(message)
        return messages

    def run(self, code):
        messages = self.collect(self.client.execute(code, stop_on_error=False))
        assert not contents(messages, "error")
        return messages

    def value(self, code):
        return contents(self.run(code), "execute_result")[0]["data"]["text/plain"]

    def send(self, widget, **data):
        message = self.client.session.msg("comm_msg", {"comm_id": widget, "data": data})
        self.client.shell_channel.send(message)
        return self.collect(message["header"]["msg_id"])


def contents(messages, kind):
    return [message["content"] for message in messages if message["msg_type"] == kind]


def printed(messages):
    return "".join(content["text"] for content in contents(messages, "stream"))


def widgets(messages):
    opened = contents(messages, "comm_open")
    return {item["data"]["state"]["_model_name"]: item["comm_id"] for item in opened}


@pytest.fixture
def kernel(device, tmp_path):
    started = Kernel(device, tmp_path)
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)


def test_output_streams_and_an_interrupt_keeps_the_state(kernel):
    kernel.manager.interrupt_kernel()  # Harmless when nothing runs.
    kernel.run('int kept = 7; __global__ void speak() { printf("from the device\\n"); }')
    assert printed(kernel.run("speak<<<1, 1>>>();")) == "from the device\n"
    request = kernel.client.execute('puts("begun"); for (;;) {}', stop_on_error=False)
    while kernel.next_message()["content"].get("text") != "begun\n":
        pass
    kernel.manager.interrupt_kernel()
    assert contents(kernel.collect(request), "error")[0]["ename"] == "Interrupted"
    assert printed(kernel.run('for (int i = 0; i < 999999; ++i) printf("é");')) == "é" * 999999
    assert kernel.value("kept") == "7"


def test_input_completion_and_inspection(kernel):
    request = kernel.client.execute("struct { int answer; } form; std::cin >> form.answer;")
    kernel.client.get_stdin_msg(timeout=120)
    kernel.client.input("42")
    kernel.collect(request)
    assert kernel.value("form.answer") == "42"
    reply = kernel.client.complete('puts("é"); form.an + 1', 18, reply=True)["content"]
    assert (reply["matches"], reply["cursor_start"]) == (["answer"], 16)
    kernel.run("__global__ void scale(float* values, int count) {}")
    text = kernel.client.inspect("scale<<<", 3, reply=True)["content"]["data"]["text/plain"]
    assert text == "__global__ void scale(float *values, int count)\n"


def test_restart_answers_the_cells_that_were_queued(kernel):
    kernel.run("int number = 1; number = 2;")
    requests = [kernel.client.execute(code) for code in ["%restart\nnumber + 10", "number"]]
    results = [contents(kernel.collect(request), "execute_result") for request in requests]
    assert [result[0]["data"]["text/plain"] for result in results] == ["11", "1"]
    assert kernel.client.kernel_info(reply=True, timeout=60)["content"]["status"] == "ok"


def test_rich_output(kernel):
    messages = kernel.run("""#include <cuvee/display.hpp>
        cuvee::Progress progress(2, "<script>");
        progress.update(2);
        cuvee::image(std::vector<uchar3>{{1, 2, 3}}, 1, 1)""")
    [first], [update] = (
        contents(messages, "display_data"),
        contents(messages, "update_display_data"),
    )
    assert first["transient"] == update["transient"]
    assert update["data"]["text/html"].startswith('&lt;script&gt; <progress value="2"')
    png = base64.b64decode(contents(messages, "execute_result")[0]["data"]["image/png"])
    assert Image.open(io.BytesIO(png)).getpixel((0, 0)) == (1, 2, 3, 255)


def test_interact_reruns_a_kernel(kernel):
    messages = kernel.run("""#include <cuvee/widgets.hpp>
        __global__ void paint(uchar3* out, int red, bool green, int blue) {
          *out = make_uchar3(red, green, blue);
        }
        uchar3* pixel;
        cudaMalloc(&pixel, 3);
        cuvee::interact([](int red, bool green, std::string blue) {
          paint<<<1, 1>>>(pixel, red, green, std::stoi(blue));
          if (red == 13) throw std::runtime_error("unlucky");
          return cuvee::image(pixel, 1, 1);
        }, cuvee::Slider("red", 0, 255), cuvee::Checkbox("green"),
           cuvee::Dropdown("blue", {"5", "6"}));""")
    models = widgets(messages)
    shown = contents(messages, "display_data")[0]["data"][WIDGET_VIEW]
    assert shown["model_id"] == models["VBoxModel"]

    def change(model, **state):
        answer = kernel.send(models[model], method="update", state=state)
        [png] = [buffer for message in answer for buffer in message["buffers"]]
        return Image.open(io.BytesIO(png)).getpixel((0, 0))[:3]

    assert change("IntSliderModel", value=200) == (200, 0, 5)
    failed = kernel.send(models["IntSliderModel"], method="update", state={"value": 13})
    assert "unlucky" in contents(failed, "error")[0]["evalue"]
    assert change("IntSliderModel", value=14) == (14, 0, 5)
    assert change("CheckboxModel", value=True) == (14, 1, 5)
    kernel.run("__global__ void paint(uchar3* out, int r, bool, int b) { out->x = r + b; }")
    assert change("DropdownModel", index=1) == (20, 1, 5)


def test_buttons_and_values_set_by_code(kernel):
    messages = kernel.run("""#include <cuvee/widgets.hpp>
        cuvee::Slider level("level", 0.0, 1.0);
        cuvee::Button button("more");
        button.on_click([] { level.set_value(level.value() + 0.75); });
        cuvee::interact([](double x) { printf("level %g\\n", x); }, level);
        cuvee::HBox{button, level}""")
    models = widgets(messages)
    for expected in [0.75, 1]:
        answer = kernel.send(models["ButtonModel"], method="custom", content={"event": "click"})
        assert contents(answer, "comm_msg")[0]["data"]["state"] == {"value": expected}
        assert printed(answer) == f"level {expected}\n"
    answer = kernel.send(models["FloatSliderModel"], method="request_state")
    assert contents(answer, "comm_msg")[0]["data"]["state"]["description"] == "level"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_example_notebook(path, device, monkeypatch):
    """The notebooks check their own answers with `assert`."""
    monkeypatch.setenv("CUVEE_DEVICE", device)
    notebook = nbclient.execute(nbformat.read(path, as_version=4), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("data" in output for output in outputs)
    assert not [output for output in outputs if output.get("name") == "stderr"]
