cxx_compiler: [clangxx]
cxx_compiler_version: ["22.1.0"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
