#include "hexcast/aten/refusals.h"

#include <algorithm>

#include "hexcast/base/text.h"

namespace hexcast::aten {
namespace {

/// The operators that run_decompositions() rewrites into operators that hexcast supports.
constexpr std::string_view kDecomposable =
    "_chunk_cat _unsafe_masked_index_put_accumulate atleast_3d binary_cross_entropy binary_cross_entropy_with_logits "
    "block_diag cartesian_prod cosine_embedding_loss cross_entropy_loss cumulative_trapezoid diagflat dsplit gradient "
    "hinge_embedding_loss hsplit huber_loss isreal kl_div linalg_diagonal linalg_multi_dot linalg_vander logaddexp2 "
    "margin_ranking_loss msort multi_margin_loss multilabel_margin_loss nanmean nanquantile nansum nll_loss_nd "
    "poisson_nll_loss quantile renorm soft_margin_loss special_entr special_ndtr special_xlog1py sum_to_size trapezoid "
    "trapz triplet_margin_loss vsplit";

bool is_among(const std::string& name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

bool starts_with_any(const std::string& name, std::string_view prefixes) {
  return std::ranges::any_of(split(prefixes, ' '), [&](const std::string& each) { return name.starts_with(each); });
}

}  // namespace

std::string why_unknown(const std::string& name, bool takes_complex) {
  // torch.vmap leaves calls of functorch in the graph.
  if (!takes_complex && (is_among(name, kDecomposable) || name.starts_with("torch._functorch")))
    return "hexcast knows this operator only in its decomposed form; call program.run_decompositions() before saving";
  if (starts_with_any(name,
                      "rand bernoulli multinomial normal uniform exponential poisson cauchy geometric log_normal"))
    return "draws random numbers, which a compiled graph cannot do; pass them as an input";
  if (starts_with_any(name, "nonzero masked_select unique _unique argwhere bincount") && name != "nonzero_static")
    return "gives a shape that depends on the values; use a mask or topk instead";
  if (name == "torchvision.nms")
    return "gives a shape that depends on the values; return the boxes and scores, and suppress them in the app";
  if (name == "torchvision.roi_pool") return "hexcast does not know this operator; it has torchvision's roi_align";
  return "hexcast does not know this operator; write it with those that `hexcast --operators` lists";
}

}  // namespace hexcast::aten
