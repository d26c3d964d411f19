#include "stages/choose.h"

#include <stdlib.h>

static void choose_filter(FrameChoices *choices, const Usage *usage)
{
    int filters_used = 0;
    choices->filter = FILTER_REGULAR;
    for (int filter = 0; filter < FILTERS; filter++) {
        filters_used += usage->filters[filter] > 0;
        if (usage->filters[filter] > usage->filters[choices->filter])
            choices->filter = filter;
    }
    choices->switchable_filter = filters_used > 1;
}

static ReferenceMode reference_mode_for(const Usage *usage)
{
    const uint32_t *uses = usage->references;
    if (!uses[REF_LAST_ALTREF] && !uses[REF_GOLDEN_ALTREF])
        return SINGLE_REFERENCE;
    return uses[REF_LAST] || uses[REF_GOLDEN] || uses[REF_ALTREF] ? REFERENCE_MODE_SELECT
                                                                  : COMPOUND_REFERENCE;
}

static int compare_sizes(const void *one, const void *other)
{
    return (int)(*(Slice *const *)other)->block_count - (int)(*(Slice *const *)one)->block_count;
}

void vp9w_make_choices(StoredSegments *segments, WriterFrame *frame)
{
    if (has_failed(frame))
        return;
    Usage *usage = &frame->usage;
    *usage = (Usage){.filters = {0}};
    for (const Slice *slice = frame->slices; slice < frame->slices + frame->layout->slice_count;
         slice++) {
        add_counts(usage->filters, slice->usage.filters, FILTERS);
        add_counts(usage->references, slice->usage.references, REF_KINDS);
        add_counts(usage->segments, slice->usage.segments, SEGMENTS);
    }
    qsort(frame->largest_first, (size_t)frame->layout->slice_count, sizeof(Slice *), compare_sizes);
    choose_filter(&frame->choices, usage);
    frame->choices.reference_mode = reference_mode_for(usage);
    vp9w_choose_segmentation(frame, usage, segments);
}
