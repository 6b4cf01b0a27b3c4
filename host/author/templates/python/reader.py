"""A reader for Belay.

Each line of `apps.txt` has the name of a directory beside it, which is an app, and then the names
of the apps that it needs.

`belay plugin test` runs it on the cases in fixtures/. The module `wit_world` is generated from
belay/wit/v1 at each build. For your editor, write it out with
`componentize-py -d belay/wit/v1 -w reader bindings DIR`.
"""

import json
import posixpath
import traceback
from collections.abc import Iterator

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import read
from wit_world.imports import errors, log, source, types


def apps(request: read.ReadRequest) -> Iterator[dict[str, object]]:
    if request.environment or request.values or request.options:
        raise failure("this reader takes no environment, values or options")
    is_file = request.kind == source.EntryKind.FILE
    file = request.entry if is_file else f"{request.entry}/apps.txt"
    text = source.read(f"{request.root}/{file}").decode().removeprefix("\ufeff")
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        name, *needs = line.split()
        spec = {
            "name": name,
            "target": {"namespace": request.namespace},
            "sources": [{"local": {"path": posixpath.join(posixpath.dirname(file), name)}}],
            "dependsOn": needs,
        }
        yield {"declared": {"file": file, "line": number}, "spec": spec}


def failure(message: str) -> Err[types.Failure]:
    return Err(types.Failure(message, trace=[], extra="{}"))


class Read(exports.Read):
    def describe(self) -> read.Description:
        return read.Description("0.1.0", markers=["apps.txt"], signatures=[], kinds=[], extra="{}")

    def read(self, request: "read.ReadRequest") -> "read.ReadResponse":
        try:
            stack = json.dumps({"apps": list(apps(request))})
        except Err as error:
            if isinstance(error.value, errors.HostError):
                raise failure(error.value.message) from None
            raise
        except Exception:
            # What a plugin prints is discarded, so this is how a traceback reaches you.
            log.abort(traceback.format_exc())
            raise
        return read.ReadResponse(stack, extra="{}")
