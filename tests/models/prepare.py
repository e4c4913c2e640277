"""Puts the named models in the cache. PyTorch is imported only for those that need it."""

import importlib
import sys

import catalog
import store


def prepare(model: catalog.Model) -> None:
    print(f"Preparing {model.name} in {store.folder(model.name)}", file=sys.stderr)
    store.folder(model.name).mkdir(parents=True, exist_ok=True)
    importlib.import_module("exports" if model.export else model.maker).make(model)


if __name__ == "__main__":
    for model in catalog.choose(sys.argv[1:]):
        if not model.int8_of:
            prepare(model)
