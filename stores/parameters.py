"""Descriptions of the parameters that several public functions of `stores` share."""

from ..core.text.docstrings import shared_parameters

with_shared_parameters = shared_parameters(
    table="One row per statement, in the order of the activations, with a ``text`` or "
    "``statement`` column. ``label``, ``dataset`` and ``group`` are optional, and every other "
    "column is kept.",
    model="The name of the model that computed the activations. `merge` joins imported stores "
    "only if they name the same one.",
    site='Where in each block the activations were read, such as "residual". For the record.',
    token='Which token of each statement they belong to, such as "last". For the record.',
    lengths="For the activations of every token: how many tokens each statement has, or the "
    "table's column that says so. The arrays then have a row for each token, statement after "
    "statement with no padding, and the result is a store of tokens.",
    tokens="Columns with a value for each token, such as ``text``, ``role`` and ``position``. "
    "They are stored with ``token_`` before their names. Position 0 is taken as an attention sink.",
    path="The folder to create, on this machine.",
    overwrite="Replace a store at ``path``. Only a probestats store of the same kind is ever "
    "replaced.",
    storage_options="Options for the fsspec back end of a URL, such as ``headers`` for HTTP, "
    "``endpoint_url`` for S3 or ``token`` for the Hugging Face Hub.",
)
