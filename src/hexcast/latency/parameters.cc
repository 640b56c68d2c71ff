// bench/latency writes this file. The chips' rates are fitted to latencies that Qualcomm AI Hub measured on real
// devices, from its package qai-hub-models 0.65.0 (BSD-3-Clause).

#include "hexcast/latency/parameters.h"

namespace hexcast::latency {

const std::map<std::string, double>& work_rates() {
  static const std::map<std::string, double> rates = {
      {"node", 0.000116},              //
      {"conversion", 3.91e-08},        //
      {"transpose", 5.28e-08},         //
      {"copy", 8.16e-09},              //
      {"weights", 1.7e-09},            //
      {"spill", 8.62e-09},             //
      {"ports", 6.1e-08},              //
      {"product_8", 9.91e-11},         //
      {"product_16", 1.05e-10},        //
      {"product_fp16", 3.15e-10},      //
      {"attention_8", 3.64e-09},       //
      {"attention_16", 6.84e-11},      //
      {"attention_fp16", 1.56e-09},    //
      {"matrix_8", 0.00194},           //
      {"matrix_16", 0.00279},          //
      {"matrix_fp16", 0.0034},         //
      {"depthwise_8", 5.32e-09},       //
      {"depthwise_16", 7.77e-09},      //
      {"depthwise_fp16", 1.46e-08},    //
      {"softmax_8", 5e-08},            //
      {"softmax_16", 3.5e-08},         //
      {"softmax_fp16", 6.47e-08},      //
      {"norm_8", 1.94e-08},            //
      {"norm_16", 8.05e-08},           //
      {"norm_fp16", 6.32e-08},         //
      {"function_8", 3.35e-09},        //
      {"function_16", 1.38e-08},       //
      {"function_fp16", 2.3e-07},      //
      {"elementwise_8", 5.78e-08},     //
      {"elementwise_16", 6.54e-08},    //
      {"elementwise_fp16", 1.37e-07},  //
      {"reduction_8", 2.35e-08},       //
      {"reduction_16", 8.13e-09},      //
      {"reduction_fp16", 1.99e-08},    //
  };
  return rates;
}

const std::vector<ChipRates>& chip_rates() {
  static const std::vector<ChipRates> rates = {
      {"QCM6490", 0.517, 3.88, 0.0166},   //
      {"QCS9100", 0.321, 1.18, 0.0166},   //
      {"SA8255", 0.493, 1.18, 0.0166},    //
      {"SC8380XP", 0.331, 1.1, 0.0166},   //
      {"SM8550", 0.244, 1.08, 0.0166},    //
      {"SM8650", 0.168, 0.772, 0.0179},   //
      {"SM8750", 0.102, 0.621, 0.016},    //
      {"SM8850", 0.0827, 0.489, 0.0164},  //
  };
  return rates;
}

double spread_with_estimate() { return 1.52; }
double spread_without_estimate() { return 1.61; }

}  // namespace hexcast::latency
