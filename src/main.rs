fn main() -> std::process::ExitCode {
    // SAFETY: nothing has allocated a parser or started a thread yet.
    unsafe { shipctl::guard::install_parser_allocator() };
    shipctl::cli::main()
}
