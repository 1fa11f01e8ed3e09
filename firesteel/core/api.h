#pragma once

/// Marks what libfiresteel.so exports. Everything else is hidden.
#define FIRESTEEL_API __attribute__((visibility("default")))
