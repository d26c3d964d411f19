/* Codes the residuals for good and adds them to the prediction: all inter blocks at once, then the
 * intra blocks as a wavefront of tiles. Levels go to the superblock's SB_SAMPLES of `levels`, each
 * transform block at 16 times the index of its first cell. */

#define NO_BLOCK 0xff
#define TILE_DONE 1
#define RETRIES 8 /* each shrinks a residual that overflows the inverse transform by 1 / RETRIES */

/* The transform blocks of a tile that are still to do. */
typedef struct {
    uchar tx_sizes[TILE_BANDS][TILE_BANDS]; /* for each 4x4 cell, or NO_BLOCK */
    uchar modes[TILE_BANDS][TILE_BANDS];
    uchar cursors[TILE_BANDS];              /* the first such cell of each band of four rows */
    uint pending;                           /* one bit for each band that has one */
} Agenda;

INLINE int coded_tx_size(FramePointer frame, const __global Analysis *analysis,
                         const __global Block *block, int plane, int2 unit, bool intra)
{
    if ((block->reference == REF_INTRA) != intra)
        return NO_BLOCK;
    const int luma = intra ? block->tx_size
        : choose_tx_size(frame, &analysis->residuals[first_unit(block->size, unit)], block->size);
    return luma == DROP_RESIDUAL ? NO_BLOCK : plane ? chroma_tx_size(block->size, luma) : luma;
}

/* Moves the cursor of the work-item's band on from cell `from`. One work-item a band calls it. */
INLINE void advance_cursor(__local Agenda *agenda, int from)
{
    const int band = get_local_id(0) / 4;
    while (from < TILE_BANDS && agenda->tx_sizes[band][from] == NO_BLOCK)
        from++;
    agenda->cursors[band] = from;
    if (from == TILE_BANDS)
        atomic_and(&agenda->pending, ~(1u << band));
}

/* Holds two barriers. */
INLINE void plan_tile(FramePointer frame, __local Agenda *agenda, const __global Analysis *analysis,
                      const __global Block *blocks, Tile tile, bool intra)
{
    const int item = get_local_id(0);
    for (int index = item; index < TILE_BANDS * TILE_BANDS; index += AREA_SIZE) {
        const int2 cell = raster_position(index, TILE_BANDS);
        const int2 unit = tile_unit(frame, tile, cell * 4);
        const __global Block *block = &blocks[unit_index(frame, unit)];
        const int tx_size = coded_tx_size(frame, analysis, block, tile.plane, unit, intra);
        const bool is_coded =
            tx_size != NO_BLOCK && is_within(cell * 4 & -(4 << tx_size), tile.inside);
        agenda->tx_sizes[cell.y][cell.x] = is_coded ? tx_size : NO_BLOCK;
        agenda->modes[cell.y][cell.x] =
            tile.plane ? block->uv_mode : block->y_modes[z_index(cell & 1)];
    }
    if (item == 0)
        agenda->pending = (1 << TILE_BANDS) - 1;
    LOCAL_BARRIER();
    if (item % 4 == 0)
        advance_cursor(agenda, 0);
    LOCAL_BARRIER();
}

/* The next block on the work-item's row, if all its rows have reached it and, for intra, the
 * samples above it are final. */
INLINE Job ready_job(FramePointer frame, const __local Agenda *agenda, int plane, bool intra)
{
    const int band = get_local_id(0) / 4, cursor = agenda->cursors[band];
    Job job = {IDLE, 0, (int2)0};
    if (cursor == TILE_BANDS)
        return job;
    const int tx_size = agenda->tx_sizes[band][cursor], cells = 1 << tx_size, top = band & -cells;
    const int above = cursor + cells + reads_above_right(plane, 4 * cursor, 4 * cells);
    bool is_ready = !intra || top == 0 || agenda->cursors[top - 1] >= above;
    for (int other = top; other < top + cells; other++)
        is_ready &= agenda->cursors[other] == cursor;
    if (is_ready) {
        job.tx_size = tx_size;
        job.type = intra ? intra_tx_type(frame, plane, tx_size, agenda->modes[top][cursor]) : 0;
        job.at = 4 * (int2)(cursor, top);
    }
    return job;
}

typedef struct {
    Coder coder;
    Agenda agenda;
    uint prediction[AREA_SIZE][AREA_SIZE / 4 + 1]; /* each work-item's own row */
    uchar edges[AREA_SIZE * EDGE_SLOTS];
} Workspace;

INLINE void shrink_residual(__local Coder *coder, Job job, int attempt)
{
    __local short *row = coder->values[get_local_id(0)];
    for (int x = 0; x < job_samples(job); x++)
        row[x] = row[x] * (RETRIES - attempt) / RETRIES;
}

/* Works through a tile's agenda, which must not be empty. */
INLINE void reconstruct_tile(FramePointer frame, __local Workspace *space,
                             const __global Scans *scans, const __global uchar *source,
                             volatile __global uchar *picture, __global Analysis *analysis,
                             __global short *levels, Tile tile, bool intra)
{
    const int item = get_local_id(0);
    const int tile_left = tile_start(frame, sb_position(frame, tile.sb).x);
    const int row_offset =
        sample_offset(frame, tile.plane, tile.origin + (int2)(0, source_row(tile)));
    const Coding coding = tile_coding(frame, scans, tile, !intra);
    __local uint *prediction = space->prediction[item];
    int attempt = 0;
    uint quarter_bits = 0;
    do {
        Job job = ready_job(frame, &space->agenda, tile.plane, intra);
        const int n = job_samples(job), words = min(n, tile.inside.x - job.at.x) / 4;
        const __global uint *wanted = (const __global uint *)(source + row_offset + job.at.x);
        volatile __global uint *out = (volatile __global uint *)(picture + row_offset + job.at.x);
        __local uchar *edge = space->edges + EDGE_SLOTS * job.at.y + EDGE_LEFT * n;
        const Surroundings around =
            surroundings(frame, picture, tile.plane, tile.origin + job.at, n, tile_left);
        if (intra && n)
            load_edge(edge, around, n, item - job.at.y);
        FULL_BARRIER();

        const int mode = space->agenda.modes[job.at.y / 4][job.at.x / 4];
        const int dc = intra && n && mode == DC_PRED
            ? dc_value(edge, n, around.has_above, around.has_left)
            : 0;
        for (int i = 0; i < words; i++) {
            prediction[i] = intra
                ? predict_intra4(edge, mode, n, dc, 4 * i, source_row(tile) - job.at.y)
                : ((const __global uint *)out)[i];
            put_residual(&space->coder, coding, job, 4 * i, wanted[i], prediction[i]);
        }
        extend_residual(&space->coder, tile, job);
        if (attempt)
            shrink_residual(&space->coder, job, attempt);
        const int eob = code_residual(&space->coder, coding, job, true).eob;
        const int cell = tile.first_cell + z_index(job.at / 4);
        if (eob)
            quarter_bits += store_levels(&space->coder, coding, job, eob, levels + 16 * cell);

        Job decoding = job;
        if (!eob || coding.lossless)
            decoding.tx_size = IDLE;
        const bool is_safe = decode_residual(&space->coder, coding, decoding);
        if (n && is_safe) {
            for (int i = 0; i < words && item < tile.inside.y && (intra || eob); i++)
                out[i] = coding.lossless ? wanted[i]
                    : eob ? add_residual(&space->coder, job, 4 * i, prediction[i]) : prediction[i];
            if (item == job.at.y)
                analysis->eobs[cell] = eob;
            if (item % 4 == 0)
                advance_cursor(&space->agenda, (job.at.x + n) / 4);
        }
        attempt = is_safe ? 0 : attempt + 1;
        FULL_BARRIER();
    } while (space->agenda.pending);
    if (quarter_bits)
        atomic_add(&analysis->estimated_bits, (quarter_bits + 2) / 4);
}

/* A work-group owns a tile. `picture` must hold the inter prediction, and trial_blocks be finished.
 */
__kernel GROUP_SIZE(AREA_SIZE)
void reconstruct_inter(FramePointer restrict frame, const __global Scans *scans,
                       const __global uchar *source, __global uchar *picture,
                       const __global Block *blocks, __global Analysis *analyses,
                       __global short *levels)
{
    __local Workspace space;
    const Tile tile =
        tile_at(frame, get_group_id(0) / AREAS_PER_SB, get_group_id(0) % AREAS_PER_SB);
    plan_tile(frame, &space.agenda, &analyses[tile.sb], blocks, tile, false);
    if (space.agenda.pending)
        reconstruct_tile(frame, &space, scans, source, picture, &analyses[tile.sb],
                         levels + (size_t)tile.sb * SB_SAMPLES, tile, false);
}

/* Waits for the tile that holds `outside`, if that sample and the tile's cell at `inside` are
 * intra. */
INLINE void await_neighbour(FramePointer frame, const __local Agenda *agenda,
                            const __global Block *blocks, const volatile __global uint *progress,
                            Tile tile, int2 inside, int2 outside)
{
    const int2 at = tile.origin + outside;
    const int sb_side = tile.plane ? AREA_SIZE : 2 * AREA_SIZE;
    if (at.y < 0 || at.x < tile_start(frame, tile.origin.x / sb_side) * sb_side
        || agenda->tx_sizes[inside.y][inside.x] == NO_BLOCK
        || blocks[unit_index(frame, tile_unit(frame, tile, outside))].reference != REF_INTRA)
        return;
    const int2 clamped = min(at, grid_samples(frame, tile.plane) - 1);
    const int index = tile.plane ? 3 + tile.plane : z_index(clamped / AREA_SIZE & 1);
    await_news(frame, &progress[sb_index(frame, clamped / sb_side) * AREAS_PER_SB + index],
               TILE_DONE);
}

/* A work-group owns one tile from `order`, which lists them by anti-diagonal. With `first` negative
 * one launch takes them all and groups wait for each other; otherwise it takes one anti-diagonal
 * from `first` on. `progress` has a word for each tile. All inter blocks must be reconstructed. */
__kernel GROUP_SIZE(AREA_SIZE)
void reconstruct_intra(FramePointer restrict frame, const __global Scans *scans,
                       const __global uchar *source, volatile __global uchar *picture,
                       const __global Block *blocks, __global Analysis *analyses,
                       __global short *levels, const __global int *order,
                       volatile __global uint *tickets, volatile __global uint *progress, int first)
{
    __local Workspace space;
    __local int task;
    const int item = get_local_id(0);
    if (item == 0)
        task = order[first < 0 ? take_ticket(tickets) : first + get_group_id(0)];
    LOCAL_BARRIER();
    const Tile tile = tile_at(frame, task / AREAS_PER_SB, task % AREAS_PER_SB);
    plan_tile(frame, &space.agenda, &analyses[tile.sb], blocks, tile, true);
    if (!space.agenda.pending)
        return;

    if (first < 0) {
        /* Each cell on the top and left edges reads the cell beside it and the one before that. */
        const int cell = item % TILE_BANDS, along = 4 * cell - (item >> 3 & 1);
        if (item < AREA_SIZE / 2)
            await_neighbour(frame, &space.agenda, blocks, progress, tile, (int2)(cell, 0),
                            (int2)(along, -1));
        else
            await_neighbour(frame, &space.agenda, blocks, progress, tile, (int2)(0, cell),
                            (int2)(-1, along));
    }
    FULL_BARRIER();
    reconstruct_tile(frame, &space, scans, source, picture, &analyses[tile.sb],
                     levels + (size_t)tile.sb * SB_SAMPLES, tile, true);
    if (item == 0)
        publish_news(frame, &progress[task], TILE_DONE);
}
