// bench/latency writes this file. The chips' rates are fitted to latencies that Qualcomm AI Hub measured on real
// devices, from its package qai-hub-models 0.65.0 (BSD-3-Clause).

#include "hexcast/latency/parameters.h"

namespace hexcast::latency {

const std::map<std::string, double>& work_rates() {
  static const std::map<std::string, double> rates = {
      {"node", 9.77e-05},              //
      {"conversion", 7.28e-09},        //
      {"transpose", 1.62e-08},         //
      {"copy", 1.83e-08},              //
      {"weights", 4.49e-09},           //
      {"spill", 1.11e-08},             //
      {"ports", 5.43e-08},             //
      {"product_8", 8.06e-11},         //
      {"product_16", 7.68e-11},        //
      {"product_fp16", 2.9e-10},       //
      {"attention_8", 3.89e-09},       //
      {"attention_16", 9.97e-11},      //
      {"attention_fp16", 1.48e-09},    //
      {"matrix_8", 0.00187},           //
      {"matrix_16", 0.00265},          //
      {"matrix_fp16", 0.00341},        //
      {"depthwise_8", 3.69e-09},       //
      {"depthwise_16", 5.61e-09},      //
      {"depthwise_fp16", 1.6e-08},     //
      {"softmax_8", 5e-08},            //
      {"softmax_16", 5.29e-08},        //
      {"softmax_fp16", 8.51e-08},      //
      {"norm_8", 1.33e-07},            //
      {"norm_16", 1.78e-07},           //
      {"norm_fp16", 1.64e-07},         //
      {"function_8", 3.87e-09},        //
      {"function_16", 2.77e-08},       //
      {"function_fp16", 2.06e-08},     //
      {"elementwise_8", 2.19e-08},     //
      {"elementwise_16", 4.98e-08},    //
      {"elementwise_fp16", 8.96e-08},  //
      {"reduction_8", 8.29e-09},       //
      {"reduction_16", 6.52e-09},      //
      {"reduction_fp16", 1.77e-08},    //
  };
  return rates;
}

const std::vector<ChipRates>& chip_rates() {
  static const std::vector<ChipRates> rates = {
      {"QCM6490", 0.597, 3.24, 0.0158},    //
      {"QCS9100", 0.327, 1.11, 0.0158},    //
      {"SA8255", 0.494, 0.944, 0.0158},    //
      {"SC8380XP", 0.366, 0.976, 0.0158},  //
      {"SM8550", 0.269, 0.978, 0.0158},    //
      {"SM8650", 0.19, 0.709, 0.0158},     //
      {"SM8750", 0.115, 0.572, 0.0152},    //
      {"SM8850", 0.0921, 0.457, 0.0162},   //
  };
  return rates;
}

double spread_with_estimate() { return 1.49; }
double spread_without_estimate() { return 1.63; }

}  // namespace hexcast::latency
