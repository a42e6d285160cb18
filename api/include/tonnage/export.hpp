#pragma once

/// Marks what a shared library exports. Every other symbol is hidden.
#define TONNAGE_API __attribute__((visibility("default")))
