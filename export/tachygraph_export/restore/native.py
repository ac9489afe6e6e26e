"""Build the lacuna model's native graph. Its last layer and its heads run only on the positions that are read."""

from tachygraph.tasks.restore.queries import CHARACTER_IDS, LETTERS, PICKS, WORD_IDS
from tachygraph_export.graph import FIRST, KEY_MASK, PICK, POSITIONS, GraphBuilder, Network
from tachygraph_export.layers import stack
from tachygraph_export.restore.structure import Structure, rotary_tables
from tachygraph_kernels.rows import BATCH, MASK, Signature


def build(parts: Structure, signature: Signature) -> Network:
    graph = GraphBuilder(signature.inputs)
    *early, last = parts.layers
    head_size = parts.characters.shape[1] // last.heads
    tables = [graph.weight(each) for each in rotary_tables(signature.max_length, head_size, parts.theta)]
    positions = graph.call(POSITIONS, CHARACTER_IDS)

    def rotate(x: str, at: str = positions) -> str:
        return graph.op("RotaryEmbedding", x, *tables, at, num_heads=last.heads)

    # Projecting the concatenated embeddings equals the sum of projecting each. The characters' part is a table.
    words = graph.linear(graph.op("Gather", parts.words, WORD_IDS), parts.word_projection)
    x = graph.norm(graph.op("Add", words, graph.op("Gather", parts.characters, CHARACTER_IDS)), *parts.norm)
    if early:
        mask = graph.call(KEY_MASK, MASK, CHARACTER_IDS)
        for layer in early:
            x = layer.apply(graph, x, mask, rotate)

    key, value = graph.split(graph.linear(x, *stack(last.key, last.value)), 2)
    x = graph.call(PICK, x, PICKS)
    query = rotate(graph.linear(x, *last.query), PICKS)
    attended = graph.attention(query, rotate(key), value, graph.call(KEY_MASK, MASK, PICKS), last.heads)
    x = last.finish(graph, x, attended)

    letters = graph.norm(graph.op("Gelu", graph.linear(x, *parts.letters_dense)), *parts.letters_norm)
    graph.output(LETTERS, graph.linear(letters, *parts.letters), signature.outputs[LETTERS])
    start = graph.call(FIRST, x)
    for name, (inner, outer) in parts.heads.items():
        port = signature.outputs[name]
        hidden = graph.op("Gelu", graph.linear(start if port.axis == BATCH else x, *inner))
        graph.output(name, graph.linear(hidden, *outer), port)
    return graph.finish(signature.max_length)[0]
