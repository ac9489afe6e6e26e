"""Write CANINE's index arithmetic as ONNX local functions.

A group is four consecutive characters. A molecule is CANINE's downsampled vector for one group.
"""

# This computes (table[b] + places[position]) * scales[b, position] + shift, where b is id mod buckets. `scales` is
# flattened to a column.
CHARACTERS = """Characters (ids, table, places, scales, shift) => (y) {
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    ids_shape = Shape(ids)
    length = Gather(ids_shape, one)
    positions = Range(zero, length, one)
    table_shape = Shape(table)
    buckets = Gather(table_shape, zero)
    places_shape = Shape(places)
    stride = Gather(places_shape, zero)
    bucket = Mod(ids, buckets)
    row = Mul(bucket, stride)
    cell = Add(row, positions)
    scale = Gather(scales, cell)
    character = Gather(table, bucket)
    place = Gather(places, positions)
    sum = Add(character, place)
    scaled = Mul(sum, scale)
    y = Add(scaled, shift)
}"""

# This reshapes [batch, length, width] to [batch, groups, 4 * width], and pads the last group with zeros.
GROUPS = """Groups (x) => (groups) {
    zero = Constant <value_ints = [0]> ()
    three = Constant <value_ints = [3]> ()
    four = Constant <value_ints = [4]> ()
    length = Shape <start = 1, end = 2> (x)
    width = Shape <start = 2> (x)
    above = Add(length, three)
    count = Div(above, four)
    whole = Mul(count, four)
    missing = Sub(whole, length)
    pads = Concat <axis = 0> (zero, zero, zero, zero, missing, zero)
    padded = Pad(x, pads)
    wide = Mul(width, four)
    shape = Concat <axis = 0> (zero, count, wide)
    groups = Reshape(padded, shape)
}"""

# This gives the first character, followed by every group but the last.
MOLECULES = """Molecules (x, groups) => (molecules) {
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    count = Shape <start = 1, end = 2> (groups)
    first = Gather <axis = 1> (x, zero)
    all = Concat <axis = 1> (first, groups)
    molecules = Slice(all, zero, count, one)
}"""

# Real positions come before padding, so a group has a real position exactly if its first one is real.
GROUP_MASK = """GroupMask (mask) => (groups) {
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    four = Constant <value_ints = [4]> ()
    length = Shape <start = 1, end = 2> (mask)
    groups = Slice(mask, zero, length, one, four)
}"""

# For group g, `matrix` multiplies ten vectors: characters 4g - 1 to 4g + 5, then molecules g to g + 2. Character -1 and
# molecule 0 count as zeros. Whatever lies past a row's end affects no real position.
TILES = """Tiles (x, molecules, matrix) => (tiles) {
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    four = Constant <value_int = 4> ()
    x_shape = Shape(x)
    length = Gather(x_shape, one)
    molecules_shape = Shape(molecules)
    count = Gather(molecules_shape, one)
    range = Range(zero, count, one)
    second = Constant <value_ints = [1]> ()
    group = Unsqueeze(range, second)
    start = Mul(group, four)
    seven = Constant <value_ints = [0, 1, 2, 3, 4, 5, 6]> ()
    character_reach = Add(start, seven)
    character_at = Min(character_reach, length)
    three = Constant <value_ints = [1, 2, 3]> ()
    molecule_reach = Add(group, three)
    molecule = Min(molecule_reach, count)
    molecule_offset = Add(molecule, length)
    counted = Greater(molecule, one)
    molecule_at = Where(counted, molecule_offset, zero)
    at = Concat <axis = 1> (character_at, molecule_at)
    both = Concat <axis = 1> (x, molecules)
    pads = Constant <value_ints = [0, 1, 0, 0, 0, 0]> ()
    source = Pad(both, pads)
    windows = Gather <axis = 1> (source, at)
    mixed = MatMul(matrix, windows)
    shape = Constant <value_ints = [0, 0, -1]> ()
    tiles = Reshape(mixed, shape)
}"""

# For each group, `matrix` turns the results of its nine matmuls into its four characters. GELU and the norm are
# included, so that a backend can fuse them. `x` only gives the length.
UNTILE = """Untile (x, matrix, gain, shift, p0, p1, p2, p3, p4, p5, p6, p7, p8) => (y) {
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    nine = Constant <value_ints = [9]> ()
    rest = Constant <value_ints = [-1]> ()
    length = Shape <start = 1, end = 2> (x)
    width = Shape <start = 2> (x)
    products = Concat <axis = 2> (p0, p1, p2, p3, p4, p5, p6, p7, p8)
    stacked_shape = Concat <axis = 0> (zero, zero, nine, width)
    stacked = Reshape(products, stacked_shape)
    mixed = MatMul(matrix, stacked)
    shape = Concat <axis = 0> (zero, rest, width)
    whole = Reshape(mixed, shape)
    convolved = Slice(whole, zero, length, one)
    activated = Gelu(convolved)
    y = LayerNormalization <axis = -1, epsilon = 1e-12> (activated, gain, shift)
}"""

# This multiplies [batch, 1, heads * inputs] by [heads, inputs, outputs], head by head.
PER_HEAD = """PerHead (x, weight) => (y) {
    rest = Constant <value_ints = [-1]> ()
    heads_inputs = Shape <end = 2> (weight)
    split_shape = Concat <axis = 0> (rest, heads_inputs)
    split = Reshape(x, split_shape)
    heads = Transpose <perm = [1, 0, 2]> (split)
    products = MatMul(heads, weight)
    rows = Transpose <perm = [1, 0, 2]> (products)
    shape = Constant <value_ints = [0, 1, -1]> ()
    y = Reshape(rows, shape)
}"""

# This attends with one query per head, [batch, 1, heads * width]. `x` itself is every head's keys and values.
POOL = """Pool (queries, x, mask) => (pooled) {
    lead = Constant <value_ints = [0, -1]> ()
    width = Shape <start = 2> (x)
    split_shape = Concat <axis = 0> (lead, width)
    heads = Reshape(queries, split_shape)
    keys = Transpose <perm = [0, 2, 1]> (x)
    scores = MatMul(heads, keys)
    second = Constant <value_ints = [1]> ()
    row = Unsqueeze(mask, second)
    kept = Cast <to = 9> (row)
    shut = Constant <value = float {-60000}> ()
    masked = Where(kept, scores, shut)
    weights = Softmax <axis = -1> (masked)
    mixed = MatMul(weights, x)
    shape = Constant <value_ints = [0, 1, -1]> ()
    pooled = Reshape(mixed, shape)
}"""
