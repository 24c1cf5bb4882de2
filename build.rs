//! Compiles the workers' protocol, with no need for protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "grpc")]
    tonic_prost_build::configure()
        .build_transport(false)
        .compile_fds(protox::compile(["worker.proto"], ["proto"])?)?;
    Ok(())
}
