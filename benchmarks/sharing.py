"""Measure what a store costs to share: its packs, and one layer over HTTP.

python benchmarks/sharing.py STORE
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from probestats import stores

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import serving


def main() -> None:
    """Serve copies of a store on the loopback address, and read the middle layer of each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    store = stores.open_store(parser.parse_args().store)
    middle = store.sizes["layer"] // 2
    os.environ["no_proxy"] = "127.0.0.1"
    print(f"{store.attrs.get('model')}: {dict(store['activations'].sizes)}\n")
    print(
        "| Form | Size, MB | Sent for one layer, MB | Of its float32 bytes | Of its stored bytes |"
    )
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory, serving(Path(directory)) as server:
        room = Path(directory)
        stores.save(store, room / "exact.zarr")
        stores.pack(store, room / "exact.zip")
        stores.save(stores.pack(store, room / "half.zip", float16=True), room / "half.zarr")
        forms = {"Folder": "exact.zarr", "Zip": "exact.zip", "Zip, `--float16`": "half.zip"}
        for form, name in forms.items():
            server.sent.clear()
            layer = stores.open_store(f"{server.url}/{name}")["activations"][:, middle].load()
            chunks = (room / name).with_suffix(".zarr").glob(f"activations/c/*/{middle}/0")
            stored, sent = sum(file.stat().st_size for file in chunks), server.bytes_sent
            files = filter(Path.is_file, [room / name, *(room / name).rglob("*")])
            print(
                f"| {form} | {sum(file.stat().st_size for file in files) / 1e6:.1f} "
                f"| {sent / 1e6:.2f} | {sent / layer.nbytes:.2f} | {sent / stored:.2f} |"
            )


if __name__ == "__main__":
    main()
