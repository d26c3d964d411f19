#include "entropy/probabilities.h"

#include <string.h>

#define COPY(to, from)                                                                             \
    do {                                                                                           \
        _Static_assert(sizeof(to) == sizeof(from), "the table must fit exactly");                  \
        memcpy(to, from, sizeof(to));                                                              \
    } while (0)

void vp9w_default_context(FrameContext *context)
{
    COPY(context->coef, default_coef_probs);
    COPY(context->tx_size, default_tx_probs);
    COPY(context->skip, default_skip_prob);
    COPY(context->inter_mode, default_inter_mode_probs);
    COPY(context->filter, default_interp_filter_probs);
    COPY(context->is_inter, default_is_inter_prob);
    COPY(context->comp_mode, default_comp_mode_prob);
    COPY(context->single_ref, default_single_ref_prob);
    COPY(context->comp_ref, default_comp_ref_prob);
    COPY(context->y_mode, default_y_mode_probs);
    COPY(context->uv_mode, default_uv_mode_probs);
    COPY(context->partition, default_partition_probs);
    COPY(context->mv_joint, default_mv_joint_probs);
    for (int axis = 0; axis < 2; axis++) {
        context->mv[axis].sign = default_mv_sign_prob[axis];
        context->mv[axis].class0_bit = default_mv_class0_bit_prob[axis];
        COPY(context->mv[axis].classes, default_mv_class_probs[axis]);
        COPY(context->mv[axis].bits, default_mv_bits_prob[axis]);
        COPY(context->mv_fraction[axis].class0, default_mv_class0_fr_probs[axis]);
        COPY(context->mv_fraction[axis].other, default_mv_fr_probs[axis]);
    }
}

void vp9w_fill_constants(Model *model)
{
    for (int value = 0; value < 256; value++)
        model->constant[value] = (uint8_t)value;
}

void vp9w_derive_tails(Model *model, int tx_size)
{
    for (int set = tx_size * COEF_SETS_PER_TX; set < (tx_size + 1) * COEF_SETS_PER_TX; set++)
        if (coef_set_exists(set))
            COPY(model->tail[set], pareto_table[model->context.coef[set][COEF_ABOVE_ONE] - 1]);
}

void vp9w_adapt(FrameContext *context, const Counts *counts, int part, bool is_key,
                bool follows_key)
{
    if (is_key && part == MODE_PART)
        return;
    const uint8_t *rule = coef_adaptation[is_key ? 0 : follows_key ? 1 : 2];
    const uint32_t coef_saturation = rule[0], coef_weight = rule[1];
    const uint32_t mode_saturation = sizeof count_to_update_factor - 1;
    uint8_t *probabilities = (uint8_t *)context;

    const ProbRange range = prob_range_of(part);
    for (size_t prob_index = range.first; prob_index < range.end; prob_index++) {
        uint32_t total = counts->of[prob_index][0] + counts->of[prob_index][1];
        if (!total)
            continue;
        uint32_t weight;
        if (part != MODE_PART)
            weight = total < coef_saturation ? coef_weight * total / coef_saturation : coef_weight;
        else
            weight = count_to_update_factor[total < mode_saturation ? total : mode_saturation];
        uint32_t ideal = (uint32_t)ideal_probability(counts->of[prob_index]);
        probabilities[prob_index] =
            (uint8_t)((probabilities[prob_index] * (256 - weight) + ideal * weight + 128) >> 8);
    }
}
