#pragma once

#include <cuvee/error.hpp>

#include "../programs/check.cuh"

bool fails_with(const char* text, auto action) {
  try {
    action();
  } catch (const cuvee::Error& error) {
    check::context = error.what();
    return check::context.find(text) != std::string::npos;
  }
  return false;
}

#define CHECK_FAILS(text, ...) CHECK(fails_with(text, [&] { (void)(__VA_ARGS__); }))
