/* Trials: real transform and quantisation of a prediction, only to learn what it costs.
 *
 * In each kernel a work-group owns a tile (dimension 0) and one transform size (dimension 1), and
 * crosses the tile in strips as wide as that size. tile.h says how work-items share a block. */

#define MAX_BLOCK_COST (1u << 22)

INLINE Job strip_job(int tx_size, int strip)
{
    const Job job = {tx_size, 0, (int2)(strip, get_local_id(0) & -(4 << tx_size))};
    return job;
}

/* Turns an outcome into a cost. An overhanging block pays only for its share inside the grid. */
INLINE uint block_cost(FramePointer frame, Tile tile, Job job, uint distortion)
{
    const int2 inside = min(tile.inside - job.at, (int2)job_samples(job)) / 4;
    const uint cost =
        distortion_cost(distortion, sb_quantizer(frame, tile.sb)->inverse_lambda, MAX_BLOCK_COST);
    return cost * inside.x * inside.y >> 2 * job.tx_size;
}

/* What a block costs when it can drop its residual by a skip flag of its own. */
INLINE uint skippable_cost(FramePointer frame, Tile tile, Job job, Outcome outcome)
{
    const uint flags = job.tx_size == TX_4X4 ? 0 : 2 * RATE_ONE_BIT;
    return min(block_cost(frame, tile, job, outcome.coded) + flags,
               block_cost(frame, tile, job, outcome.dropped));
}

INLINE const __global uint *tile_words(FramePointer frame, const __global uchar *picture, Tile tile,
                                       int x)
{
    return (const __global uint *)(picture
                                   + sample_offset(frame, tile.plane,
                                                   tile.origin + (int2)(x, source_row(tile))));
}

INLINE int samples_inside(Tile tile, Job job)
{
    return min(job_samples(job), tile.inside.x - job.at.x);
}

INLINE int tile_z(FramePointer frame, Tile tile, int2 at)
{
    return z_index(tile_unit(frame, tile, at) & (SB_UNITS - 1));
}

/* Adds the luma residual's cost to each IntraChoice that intra_search made. Dimension 1 is the
 * layer, and only luma tiles are launched. */
__kernel GROUP_SIZE(AREA_SIZE)
void trial_intra(FramePointer restrict frame, const __global Scans *scans,
                 const __global uchar *source, __global Analysis *analyses)
{
    __local Coder coder;
    __local uchar edges[AREA_SIZE * EDGE_SLOTS];
    __local uint has_work;
    const int item = get_local_id(0), layer = frame->first_intra_layer + get_group_id(1);
    const int tx_size = layer_tx_size(layer), n = 4 << tx_size;
    const Tile tile = tile_at(frame, get_group_id(0) / LUMA_AREAS, get_group_id(0) % LUMA_AREAS);
    __global IntraChoice *choices = analyses[tile.sb].intra;
    if (item == 0)
        has_work = 0;
    LOCAL_BARRIER();
    const int2 unit_at = raster_position(item, AREA_SIZE / UNIT_SIZE) * UNIT_SIZE;
    if (is_within(unit_at, tile.inside)
        && choices[intra_node_at(layer, tile_z(frame, tile, unit_at))].cost != NOT_TRIED)
        atomic_or(&has_work, 1);
    LOCAL_BARRIER();
    if (!has_work)
        return;

    Coding coding = tile_coding(frame, scans, tile, false);
    coding.lossless &= tx_size == TX_4X4;
    const int tile_left = tile_start(frame, tile.origin.x / SB_SIZE);
    int strip = 0;
    do {
        Job job = strip_job(tx_size, strip);
        __global IntraChoice *choice = &choices[intra_node_at(layer, tile_z(frame, tile, job.at))];
        __local uchar *edge = edges + EDGE_SLOTS * job.at.y + EDGE_LEFT * n;
        const Surroundings around =
            surroundings(frame, source, 0, tile.origin + job.at, n, tile_left);
        if (job.at.y >= tile.inside.y || choice->cost == NOT_TRIED)
            job.tx_size = IDLE;
        else
            load_edge(edge, around, n, item - job.at.y);
        LOCAL_BARRIER();

        if (job.tx_size != IDLE) {
            const int mode = choice->y_modes[z_index(job.at >> 2 & 1)];
            const int dc =
                mode == DC_PRED ? dc_value(edge, n, around.has_above, around.has_left) : 0;
            const __global uint *wanted = tile_words(frame, source, tile, strip);
            job.type = intra_tx_type(frame, 0, tx_size, mode);
            for (int x = 0; x < samples_inside(tile, job); x += 4)
                put_residual(&coder, coding, job, x, wanted[x / 4],
                             predict_intra4(edge, mode, n, dc, x, source_row(tile) - job.at.y));
            extend_residual(&coder, tile, job);
        }
        const Outcome outcome = code_residual(&coder, coding, job, false);
        if (job.tx_size != IDLE && item == job.at.y)
            atomic_add(&choice->luma_cost, skippable_cost(frame, tile, job, outcome));
        strip += n;
    } while (strip < tile.inside.x);
}

/* Measures how far the cost model is from the truth for each node's best match, so that the
 * decision can correct it. Dimension 1 is the depth less one, and only luma tiles are launched. */
__kernel GROUP_SIZE(AREA_SIZE)
void trial_matches(FramePointer restrict frame, const __global Scans *scans,
                   const __global uchar *source, const __global uchar *last,
                   const __global uchar *golden, const __global uchar *altref,
                   __global Analysis *analyses)
{
    __local Coder coder;
    __local uint prediction[AREA_SIZE][AREA_SIZE / 4 + 1];
    __local uint modelled[16];
    const int item = get_local_id(0), depth = 1 + get_group_id(1), tx_size = DEPTHS - depth;
    const int n = 4 << tx_size;
    const Tile tile = tile_at(frame, get_group_id(0) / LUMA_AREAS, get_group_id(0) % LUMA_AREAS);
    __global Analysis *analysis = &analyses[tile.sb];
    if (!is_within((int2)0, tile.inside))
        return;

    if (item < 16) {
        const int2 at = z_position(item) * UNIT_SIZE;
        modelled[item] = 0;
        if (is_within(at, tile.inside)) {
            const References references = {last, golden, altref};
            const int node = node_at(depth, tile_z(frame, tile, at));
            const int reference = best_reference(frame, analysis, node);
            const Cell cell = predict_cell(
                frame, reference_picture(references, reference), 0, tile.origin + at,
                unpack_mv(analysis->matches[reference - REF_LAST][node].mv), FILTER_REGULAR);
            const Cell wanted = load_cell(source + sample_offset(frame, 0, tile.origin + at),
                                          frame->geometry.stride);
            modelled[item] = luma_cost(frame, sb_quantizer(frame, tile.sb), &wanted, &cell);
            UNROLL for (int y = 0; y < 8; y++)
                vstore2(cell.rows[y], 0, &prediction[at.y + y][at.x / 4]);
        }
    }
    LOCAL_BARRIER();

    const Coding coding = tile_coding(frame, scans, tile, true);
    int strip = 0;
    do {
        Job job = strip_job(tx_size, strip);
        if (job.at.y >= tile.inside.y)
            job.tx_size = IDLE;
        const __global uint *wanted = tile_words(frame, source, tile, strip);
        for (int x = 0; x < samples_inside(tile, job); x += 4)
            put_residual(&coder, coding, job, x, wanted[x / 4],
                         prediction[source_row(tile)][(strip + x) / 4]);
        extend_residual(&coder, tile, job);
        const Outcome outcome = code_residual(&coder, coding, job, false);
        if (job.tx_size != IDLE && item == job.at.y) {
            const int node = node_at(depth, tile_z(frame, tile, job.at));
            const int first = z_index(job.at / UNIT_SIZE);
            uint sum = 0;
            for (int unit = first; unit < first + n * n / 64; unit++)
                sum += modelled[unit];
            analysis->modelled[node] = sum;
            analysis->measured[node] = skippable_cost(frame, tile, job, outcome);
        }
        strip += n;
    } while (strip < tile.inside.x);
}

INLINE int plane_tx_size(int plane, int size, int luma_tx)
{
    return plane ? chroma_tx_size(size, luma_tx) : luma_tx;
}

/* Sums into ResidualCosts what each decided inter block costs with each transform size that it may
 * take. `picture` must hold the inter prediction. */
__kernel GROUP_SIZE(AREA_SIZE)
void trial_blocks(FramePointer restrict frame, const __global Scans *scans,
                  const __global uchar *source, const __global uchar *picture,
                  const __global Block *blocks, __global Analysis *analyses)
{
    __local Coder coder;
    __local uchar sizes[TILE_BANDS][TILE_BANDS]; /* of the block at [band][strip], or BLOCK_SIZES */
    __local uint strips_to_try;
    const int item = get_local_id(0), tx_size = get_group_id(1), n = 4 << tx_size;
    const Tile tile =
        tile_at(frame, get_group_id(0) / AREAS_PER_SB, get_group_id(0) % AREAS_PER_SB);
    if (item == 0)
        strips_to_try = 0;
    LOCAL_BARRIER();
    const int across = AREA_SIZE / n;
    for (int index = item; index < across * across; index += AREA_SIZE) {
        const int2 place = (int2)(index & (across - 1), index >> (3 - tx_size));
        const __global Block *block = &blocks[unit_index(frame, tile_unit(frame, tile, place * n))];
        const int size = block->size;
        const bool is_tried = is_within(place * n, tile.inside) && block->reference != REF_INTRA
            && tx_size <= plane_tx_size(tile.plane, size, largest_tx_size(size))
            && tx_size >= plane_tx_size(tile.plane, size, smallest_tried_tx(frame, size));
        sizes[place.y][place.x] = is_tried ? size : BLOCK_SIZES;
        if (is_tried)
            atomic_or(&strips_to_try, 1u << place.x);
    }
    LOCAL_BARRIER();
    uint strips = strips_to_try;
    if (!strips)
        return;

    const Coding coding = tile_coding(frame, scans, tile, true);
    do {
        const int strip = 31 - clz(strips), size = sizes[item >> (2 + tx_size)][strip];
        Job job = strip_job(tx_size, strip * n);
        if (size == BLOCK_SIZES)
            job.tx_size = IDLE;
        const __global uint *wanted = tile_words(frame, source, tile, job.at.x);
        const __global uint *predicted = tile_words(frame, picture, tile, job.at.x);
        for (int x = 0; x < samples_inside(tile, job); x += 4)
            put_residual(&coder, coding, job, x, wanted[x / 4], predicted[x / 4]);
        extend_residual(&coder, tile, job);
        const Outcome outcome = code_residual(&coder, coding, job, false);
        if (job.tx_size != IDLE && item == job.at.y) {
            __global ResidualCosts *costs =
                &analyses[tile.sb].residuals[first_unit(size, tile_unit(frame, tile, job.at))];
            atomic_add(tile.plane ? &costs->chroma[tx_size] : &costs->luma[tx_size],
                       block_cost(frame, tile, job, outcome.coded));
            if (tx_size == plane_tx_size(tile.plane, size, largest_tx_size(size)))
                atomic_add(&costs->dropped, block_cost(frame, tile, job, outcome.dropped));
        }
        strips ^= 1u << strip;
    } while (strips);
}
