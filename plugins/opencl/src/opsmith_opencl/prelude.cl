// What a formula's C needs and OpenCL C lacks.
#pragma OPENCL FP_CONTRACT OFF

#if ALIGNED
#define AT(type, address) (*(global type *)(address))
#else
#define AT(type, address) (((global struct __attribute__((packed)) { type value; } *)(address))->value)
#endif
#define LOAD(type, address) AT(type, address)
#define STORE(type, address, stored) AT(type, address) = (stored)

float float32_from_float16(ushort bits) { return vload_half(0, (const half *)&bits); }

ushort float16_from_float32(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half *)&bits);
  return bits;
}

float float32_from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }

ushort bfloat16_from_float32(float value) {
  const uint bits = as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Rounding to an odd float32 first makes a second rounding act as the only one.
float to_odd(double value) {
  const float nearest = (float)value;
  const uint truncated = as_uint(nearest) - (fabs((double)nearest) > fabs(value));
  return as_float(truncated | ((double)nearest != value));
}

ushort float16_from_float64(double value) { return float16_from_float32(to_odd(value)); }

ushort bfloat16_from_float64(double value) { return bfloat16_from_float32(to_odd(value)); }
#endif
