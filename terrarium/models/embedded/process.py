"""A process that serves the model. It prints its address once it is ready."""

import json
import os
import sys
import threading
from functools import reduce
from pathlib import Path

from terrarium._util.children import attach_to_parent


def main() -> None:
    (settings,) = attach_to_parent()
    address = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        import xllamacpp

        params = xllamacpp.CommonParams()
        params.api_keys = [os.environ["LLAMA_API_KEY"]]
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        for path, value in json.loads(settings).items():
            *owners, name = path.split(".")
            setattr(reduce(getattr, owners, params), name, value)
        params.model_alias = {Path(params.model.path).stem}  # Or replies would name a path on this machine.
        # Before llama.cpp starts its threads, since Linux keeps a priority for each.
        os.setpriority(os.PRIO_PROCESS, 0, 19)
        server = xllamacpp.Server(params)
        print(server.listening_address, file=address, flush=True)
        threading.Event().wait()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)


if __name__ == "__main__":
    main()
