"""A service that checks uploaded pictures, with no torch.

    shamisa export --out model.onnx
    pip install onnxruntime pillow simplejpeg imagecodecs puremagic flask waitress
    pip install --no-deps .
    python examples/upload_gate.py model.onnx --port 8000
    curl --data-binary @photo.jpg http://127.0.0.1:8000/score

A picture may also come as the one file of a form. The answer is JSON: the score and the fault, or an error's cause.
"""

import argparse
import json
import os
import threading

import flask
import numpy as np
import waitress
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, UnprocessableEntity, UnsupportedMediaType

from shamisa.data import ImageTooLargeError, UnreadableImageError, UnsupportedFormatError, read_image

MOST_MEGABYTES = 30
MOST_MEGAPIXELS = 64


def decode_upload(content):
    """Return the upright sRGB pixels that ``shamisa score`` would read, or raise the HTTP error with the cause."""
    try:
        return read_image(content, max_pixels=MOST_MEGAPIXELS * 10**6)
    except ImageTooLargeError as error:
        raise RequestEntityTooLarge(error.cause) from None
    except UnsupportedFormatError as error:
        raise UnsupportedMediaType(f"the upload is not a picture in a supported format: {error.cause}") from None
    except UnreadableImageError as error:
        raise UnprocessableEntity(error.cause) from None


class Judge:
    """The exported model, read as its metadata says."""

    def __init__(self, path):
        # ONNX Runtime reads this as it starts. Otherwise it reports its work to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Each request gets a core.
        options.enable_cpu_mem_arena = False  # It would keep the largest picture's memory for ever.
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.fault_names = json.loads(metadata.get("fault_names", "[]"))
        self.visible_from = float(metadata.get("fault_visible_from", 0))

    def __call__(self, pixels):
        images = pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        images /= 255
        names = [output.name for output in self.session.get_outputs()]
        values = self.session.run(names, {"images": images})
        answer = {name: value[0].astype(float).round(1).tolist() for name, value in zip(names, values, strict=True)}
        if "faults" in answer:
            faults = answer["faults"] = dict(zip(self.fault_names, answer["faults"], strict=True))
            costliest = max(faults, key=faults.get)
            answer["fault"] = costliest if faults[costliest] >= self.visible_from else ""
        height, width, _ = pixels.shape
        return answer | {"width": width, "height": height}


def create_app(model, *, at_once):
    judge = Judge(model)
    # A picture takes about 40 bytes a pixel while it is judged, so only a few are at any time.
    room = threading.Semaphore(at_once)
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_MEGABYTES * 10**6

    @app.post("/score")
    def score():
        content = upload_of(flask.request)
        with room:
            return judge(decode_upload(content))

    @app.errorhandler(HTTPException)
    def refuse(error):
        return {"error": error.description}, error.code

    return app


def upload_of(request):
    if (request.content_length or 0) > request.max_content_length:
        raise RequestEntityTooLarge(f"the upload is larger than {MOST_MEGABYTES} MB")
    if request.mimetype != "multipart/form-data":
        return request.get_data()
    files = [file for _, file in request.files.items(multi=True)]
    if len(files) != 1:
        raise UnprocessableEntity(f"the form must hold one file, and holds {len(files)}")
    return files[0].read()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="the file that shamisa export wrote")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
    parser.add_argument("--at-once", type=int, default=min(4, os.cpu_count() or 1), help="pictures judged at a time")
    options = parser.parse_args()

    server = waitress.create_server(
        create_app(options.model, at_once=options.at_once),
        host=options.host,
        port=options.port,
        threads=2 * options.at_once,
        max_request_body_size=4 * MOST_MEGABYTES * 10**6,  # Beyond this, it does not even wait for the body.
    )
    print(f"Listening on http://{server.effective_host}:{server.effective_port}/score", flush=True)
    server.run()
