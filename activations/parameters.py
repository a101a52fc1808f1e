"""The descriptions of the parameters that the functions which run a model share."""

from ..core.text.docstrings import shared_parameters

documented = shared_parameters(
    model="A Hugging Face name or a folder. Or a loaded transformers model, which is used as it "
    "is, with no move or cast, and needs ``tokenizer``.",
    path="The folder of the store to write. If it holds an unfinished run with the same settings, "
    "that run is resumed.",
    tokenizer="A loaded tokenizer, or its name or folder. By default the model's own.",
    revision="The branch, tag or commit of a model on the Hub.",
    device='Where the model runs, such as "cpu", "cuda:1" or "mps". By default the best there is.',
    device_map='In place of ``device``: "auto", or a mapping from modules to devices, to spread a '
    "large model.",
    dtype='The type in which the model computes: "float32", "bfloat16" or "float16". By default '
    "float32 on a CPU, and the checkpoint's own type elsewhere.",
    trust_remote_code="Whether code from the model's repository may run. Read that code first.",
    blocks='The path of the list of blocks, such as "model.layers", for an architecture in which '
    "it is not found.",
    batch_tokens="The tokens in one forward pass: by default up to 1,024 on a CPU, and on a GPU "
    "as many as suit its memory. If a CUDA device runs out, the batches are halved.",
    share_prefixes="Whether prompts that begin alike are computed once, for the model families "
    "where that gives the same values. A few prompts are checked at the start.",
    overwrite="Whether to replace a store of the same kind at ``path``, and start again.",
    progress="Whether to show progress and the time left on standard error.",
    # The few-shot prompt of `intervene` and `patch`.
    shots="How many examples to draw from ``table`` and show before each statement, half of them "
    "true; or a table of examples. Their groups are not scored.",
    template="The wording of each example and question. It holds ``{statement}``, and may end in "
    "``{answer}``.",
    answers="The two words that mean true and false. Each is tokenised in context and scored "
    "whole.",
    chat_options='Variables for the chat template, such as ``{"enable_thinking": False}``. For a '
    'template that prints the date, ``{"today": "2026-01-31"}`` sets it; by default it is the day '
    "on which the store was begun.",
    chat="Whether to send each prompt as a user's message in the model's chat format, with the "
    "shots' answers as the assistant's replies.",
)
